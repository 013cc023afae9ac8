size: 16
exports:
  address: {cachePort: 6379}
