"""What the larbin spider asks for, follows and writes. No Scrapy."""
