"""What every family of rules needs: who may ask, orders to workers, notices and backlogs."""
