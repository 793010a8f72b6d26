"""Design matrices. Each kind gives the products of `core.design.Design`."""
