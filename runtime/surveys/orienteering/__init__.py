"""Choose the sites of trips and their order together: the team orienteering problem."""
