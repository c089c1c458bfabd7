"""The edge to Scrapy: the add-on, the five components and the spider. They hold no rule of crawling."""
