"""What every model shares: the contract, the solvers and the pooling of neighbours."""
