"""Endings, in lower case, of the files that may be mosaics. They can be checked before GDAL is loaded."""

TIFF_SUFFIXES = frozenset({".tif", ".tiff"})
"""A mosaic or a plain image: the content tells."""

RASTER_SUFFIXES = frozenset({".ecw", ".gpkg", ".img", ".jp2", ".sid", ".vrt"})
"""A mosaic whatever its size, since the reader of images knows none of these."""
