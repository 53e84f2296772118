"""The `tildefit` command. Its commands import the library as they run, so that help is quick."""
