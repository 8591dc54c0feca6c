"""AG-UI, the protocol that many chat front ends speak. A thread is a run; its "run" is a turn."""
