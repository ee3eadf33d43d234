"""Many runs under one spend limit: their cases, their scores, and running them on Dask."""
