"""Agents at work: the one loop, delegation, steps, plans and the thread that they run on."""
