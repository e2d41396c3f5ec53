"""One module for each format. `label_files(folder)` finds its labels, and `read(folder, files)` reads them."""
