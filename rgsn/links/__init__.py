"""Models that predict links: path scores with a ranker over them, and embeddings of both ends."""
