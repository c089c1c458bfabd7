"""What ``-o`` can name besides Scrapy's feeds: a folder of Markdown, Parquet, and packed lines."""
