package node

import "github.com/partita-log/partita/internal/console"

func (n *Node) listenForHTTP() (err error) {
	settings := n.settings.Load()
	if settings.HTTPListen == "" {
		return nil
	}
	if n.http, err = n.bind(settings.HTTPListen, "HTTP", "--http"); err != nil {
		return err
	}
	n.web = console.Serve(n.http, console.Options{Logger: n.logger, Health: n.fault})
	n.closers = append(n.closers, n.web.Close)
	return nil
}
