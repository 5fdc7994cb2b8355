package broker

// ReserveAddr returns a loopback address that no other test will take, until release is called.
func ReserveAddr() (addr string, release func(), err error) {
	p, err := reservePort()
	return p.addr, p.release, err
}
