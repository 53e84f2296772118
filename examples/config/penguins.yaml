# yaml-language-server: $schema=../../api/config/schema.json
defaults:
  data:
    path: ../penguins.csv
    types: {year: text}
  report: "{name}.html"

models:
  sex:
    formula: sex ~ species + bill_depth_mm + I(body_mass_g / unit)
    params: {unit: 1000}
  shapes:
    formula: ~ bill_length_mm + bill_depth_mm + flipper_length_mm
    k: 3
    scale: standardization
