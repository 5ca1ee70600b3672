"""Every record and cache that the engine and the nodes keep on disk. `registry` lists the stores."""
