"""The books of money, promises and labour, and the budgets that throttle work by them."""
