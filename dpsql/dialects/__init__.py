"""Row expressions as each engine's SQL, spelled so that no row can make them fail."""
