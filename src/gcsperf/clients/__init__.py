"""Set-up of gcsfs and Dataflux, and every workaround for them."""
