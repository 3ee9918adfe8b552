"""The paper: Learn, Para, the functor between them, the bimonoid, NNet and IDAG."""
