"""What a model says: graphs, networks, inference, identification, structural models and bounds."""
