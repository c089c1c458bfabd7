"""Any request on its way out, whoever made it: dispatch, politeness, robots.txt and the session."""
