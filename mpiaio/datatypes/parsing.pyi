from mpiaio.datatypes.region import Region

def region_of(spec: object, writable: bool) -> Region:
    """Parse any point-to-point buffer argument. A Region is returned as it is."""
