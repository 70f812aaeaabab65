"""`retinue eval`: what each efficiency switch saves and costs."""
