package console

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/partita-log/partita/internal/base/testutil"
)

var screenshots = flag.String("screenshots", "", "a folder in which to save pictures of the pages")

const wide, narrow, tall = 1240, 390, 700

// browser is one tab of Chromium.
type browser struct {
	ctx context.Context

	mu       sync.Mutex
	problems []string // what the page has logged
	requests []string
}

func launch(t *testing.T) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath("chromium"), chromedp.DisableGPU,
		chromedp.StartTimeout(testutil.Patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, end := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(end)
	ctx, end = chromedp.NewContext(ctx)
	t.Cleanup(end)
	b := &browser{ctx: ctx}
	testutil.Must(t, chromedp.Listen(ctx, func(event any) {
		if sent, ok := event.(*network.EventRequestWillBeSent); ok {
			b.note(&b.requests, sent.Request.URL)
		}
	}))
	messages := chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			// A page with an error status is logged too. The tests check statuses themselves.
			if err == nil && (message.Source != "network" || strings.Contains(message.URL, "/assets/")) {
				b.note(&b.problems, message.String())
			}
		}
	}()
	return b
}

func (b *browser) note(list *[]string, item string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	*list = append(*list, item)
}

// tab is the browser in the hands of one test.
type tab struct {
	*testing.T
	*browser
	origin string
}

// run fails the test if a page logs anything, or asks for anything from elsewhere.
func (b *browser) run(t *testing.T, name, address string, test func(tab)) {
	t.Run(name, func(t *testing.T) {
		tab := tab{t, b, "http://" + address}
		tab.show("light", wide)
		test(tab)
		tab.do(chromedp.Navigate("about:blank"))
		b.mu.Lock()
		defer b.mu.Unlock()
		if len(b.problems) > 0 || len(b.requests) == 0 {
			t.Errorf("after %d requests the browser has logged %q", len(b.requests), b.problems)
		}
		for _, url := range b.requests {
			// Those are of Chromium's own controls.
			if !strings.HasPrefix(url, tab.origin+"/") && !strings.HasPrefix(url, "data:") {
				t.Errorf("a page asked for %s", url)
			}
		}
		b.problems, b.requests = nil, nil
	})
}

func (t tab) patient() context.Context {
	ctx, cancel := context.WithTimeout(t.ctx, testutil.Patience)
	t.Cleanup(cancel)
	return ctx
}

func (t tab) do(steps ...chromedp.Action[chromedp.Void]) {
	t.Helper()
	testutil.Must(t, chromedp.Do(t.patient(), steps...))
}

// follow waits for the page that the steps lead to.
func (t tab) follow(status int, steps ...chromedp.Action[chromedp.Void]) {
	t.Helper()
	response, err := chromedp.RunResponse(t.patient(), steps...)
	testutil.Must(t, err)
	if int(response.Status) != status {
		t.Fatalf("%s has status %d, want %d: %s", response.URL, response.Status, status, t.text("body"))
	}
}

func (t tab) open(path string) {
	t.Helper()
	t.follow(200, chromedp.Navigate(t.origin+path))
}

func (t tab) show(theme string, width int64) {
	t.Helper()
	_, err := chromedp.Call(t.patient(), emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}},
	})
	testutil.Must(t, err)
	scale := 1.0
	if *screenshots != "" {
		scale = 1.5
	}
	t.do(chromedp.EmulateViewport(width, tall, chromedp.EmulateScale(scale)))
}

func evaluate[T any](t tab, expression string) T {
	t.Helper()
	result, err := chromedp.Run(t.patient(), chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	testutil.Must(t, err)
	return result
}

func textOf(selector string) string {
	return fmt.Sprintf(`(document.querySelector(%q)?.innerText ?? "").replace(/\s+/g, " ")`, selector)
}

func (t tab) text(selector string) string { return evaluate[string](t, textOf(selector)) }

// await waits until an element has each text, or lacks it if it starts with "!". The page may reload meanwhile.
func (t tab) await(selector string, texts ...string) {
	t.Helper()
	testutil.Eventually(t, func() error {
		got, err := chromedp.Run(t.patient(), chromedp.Evaluate[string](textOf(selector)))
		for _, text := range texts {
			if text, absent := strings.CutPrefix(text, "!"); err == nil && strings.Contains(got, text) == absent {
				err = fmt.Errorf("%s has %q is %v: %.2000s", selector, text, absent, got)
			}
		}
		return err
	})
}

// photograph saves the whole page, or only what the window shows.
func (t tab) photograph(name string, whole bool) {
	if *screenshots == "" {
		return
	}
	shot := chromedp.CaptureScreenshot()
	if whole {
		shot = chromedp.FullScreenshot(100)
	}
	picture, err := chromedp.Run(t.patient(), shot)
	testutil.Must(t, err)
	testutil.Must(t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o666))
}
