package pages

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/partita-log/partita/internal/tools/console/access"
	"github.com/partita-log/partita/internal/tools/console/login"
)

type loginView struct{ Next, User, Problem string }

// ownPath matches nothing that a browser would take for another site.
var ownPath = regexp.MustCompile(`^/([a-z]+(/[\w.-]+)*)?(\?[!-~]*)?$`)

// identify reports whether the visitor has a login or needs none.
func (c *console) identify(v *visit) (known bool, err error) {
	if v.listener.SASL == nil {
		return true, c.CheckQuorum(v.Context())
	}
	session, found := c.sessions.Find(c.token(v), time.Now())
	if !found || session.Listener != v.listener.Name {
		return false, nil
	}
	if err := c.CheckQuorum(v.Context()); err != nil {
		return false, err
	}
	stamp, stored := c.stamp(session.User)
	_, listed := v.listener.SASL.PlainUsers[session.User] // which holds until a restart, as the session does at most
	if !stored && !listed || stamp != session.Stamp {
		return false, nil
	}
	v.visitor.User = session.User
	return true, nil
}

func (c *console) stamp(user string) (stamp [sha256.Size]byte, exists bool) {
	credentials := c.Relay.Image().Users().Credentials(user)
	return sha256.Sum256(fmt.Append(nil, credentials)), len(credentials) > 0
}

// cookieName differs between nodes, because a browser shares cookies among the ports of a host.
func (c *console) cookieName() string { return fmt.Sprintf("partita-%s-%d", c.ClusterID, c.Relay.Node) }

func (c *console) token(v *visit) string {
	if cookie, err := v.Cookie(c.cookieName()); err == nil {
		return cookie.Value
	}
	return ""
}

func (c *console) setToken(v *visit, token string, life time.Duration) {
	http.SetCookie(v.w, &http.Cookie{
		Name: c.cookieName(), Value: token, Path: "/", MaxAge: int(life.Seconds()), HttpOnly: true,
		SameSite: http.SameSiteLaxMode,
		Secure:   strings.HasPrefix(v.Header.Get("Origin"), "https:"), // as it is behind a proxy with TLS
	})
}

func (c *console) askForLogin(v *visit, status int, view loginView) error {
	v.page, v.title = page{name: "login"}, "Log in"
	return c.render(v, status, view)
}

// offerLogin is for an address that a bookmark or the browser's history has kept of a form.
func (c *console) offerLogin(v *visit) error {
	known, err := c.identify(v)
	if err != nil {
		return err
	}
	if !known {
		return c.askForLogin(v, http.StatusOK, loginView{Next: "/"})
	}
	http.Redirect(v.w, v.Request, "/", http.StatusSeeOther)
	return nil
}

func (c *console) logIn(v *visit) error {
	if v.listener.SASL == nil {
		return errNoPage
	}
	v.Body = http.MaxBytesReader(v.w, v.Body, login.MaxLoginBytes)
	view := loginView{Next: v.PostFormValue("next"), User: v.PostFormValue("user")}
	password := v.PostFormValue("password")
	if !ownPath.MatchString(view.Next) {
		view.Next = "/"
	}
	if view.User == "" || password == "" {
		view.Problem = "Give a user and a password."
		return c.askForLogin(v, http.StatusBadRequest, view)
	}
	if err := c.CheckQuorum(v.Context()); err != nil {
		return err
	}
	// The stamp comes first, so that a password which changes during the check ends the session.
	stamp, _ := c.stamp(view.User)
	session, visitor := access.Session{User: view.User, Listener: v.listener.Name, Stamp: stamp}, v.visitor
	visitor.User = view.User
	switch err := c.LogIn(v.Context(), visitor, v.listener, password); {
	case errors.Is(err, login.ErrAttempts):
		view.Problem = "Too many logins have failed. Try again in a minute."
		return c.askForLogin(v, http.StatusTooManyRequests, view)
	case errors.Is(err, login.ErrPassword):
		view.Problem = "The user or the password is wrong."
		return c.askForLogin(v, http.StatusUnauthorized, view)
	case err != nil:
		return err
	}
	c.sessions.Close(c.token(v))
	c.setToken(v, c.sessions.Open(session, time.Now()), access.SessionLife)
	c.Logger.Info("a user logged in to the console", "user", view.User, "client", v.visitor.Addr.Addr())
	http.Redirect(v.w, v.Request, view.Next, http.StatusSeeOther)
	return nil
}

func (c *console) logOut(v *visit) error {
	c.sessions.Close(c.token(v))
	c.setToken(v, "", -time.Second)
	http.Redirect(v.w, v.Request, "/", http.StatusSeeOther)
	return nil
}
