"""`jace wechat`: one WeChat account drives the agent through the iLink gateway."""
