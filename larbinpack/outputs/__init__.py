"""Where pages go besides Scrapy's feeds: files, archives, databases and reports."""

# By the option that switches each on. They are imported only then, and written to in this order.
OUTPUTS = {
    "warc_dir": "warc:Warc",  # before any that waits, so that a duplicate finds its original
    "specific": "numbered:SpecificSearch",
    "save_dir": "numbered:SimpleSave",
    "mirror_dir": "mirror:Mirror",
    "corpus_dir": "corpus.folder:Folder",
    "parquet_dir": "corpus.parquet:Parquet",
    "packed_feeds": "corpus.packed:Packed",
    "size_stats": "sizes:Sizes",
    "mongo_url": "mongo:Mongo",
    "elastic_url": "elastic:Elastic",
    "failures": "failures:Failures",  # after the databases, whose flush may refuse an item
}
