"""A queue as a restless bandit: individuals with chains of their own, who share only limits and some causes."""
