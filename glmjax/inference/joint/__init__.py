"""What differs for models with several predictors: the functions of their rows."""
