"""`towline demo`: a real server and bot, the Slack sandbox, and a scripted fleet."""
