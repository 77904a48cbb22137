# An ad campaign. Spending brings clicks, and revenue comes from both.
U_spend ~ normal(0, 1)
U_clicks ~ normal(0, 1)
U_revenue ~ normal(0, 1)

ad_spend = U_spend
clicks = 0.9*ad_spend + U_clicks
revenue = 0.8*ad_spend + 0.7*clicks + U_revenue
