"""The output of the rating commands: formats (text, HTML, Excel) and files."""
