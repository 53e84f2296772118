"""The one module that needs matplotlib in order to load."""

from io import BytesIO

from matplotlib.figure import Figure


class NotebookFigure(Figure):
    """A notebook can show a plain `Figure` only after pyplot has chosen a backend."""

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()
