"""Short clips with perspective, from tracks to verdict, with tracks along the SIMD lanes and dense algebra."""
