package transport

// An Observer follows each round of a Fabric as it happens.
type Observer interface {
	// Starting comes before the round is posted, and Polled after each poll.
	Starting(*Round)
	Polled(round *Round, done bool)
}
