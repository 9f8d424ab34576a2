"""Programs that use Recurra. Run each from the top of the checkout with `python -m`."""
