to: store:/srv/site
keep_last: 12
keep_daily: 3
keep_free_percent: 5
