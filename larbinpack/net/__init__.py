"""DNS, connections, the address guard and HTTP. No Scrapy."""
