// Package console drives the web console in headless Chromium, against a live cluster.
//
// With -screenshots DIR it saves a picture of each page, in both themes and in a narrow window.
package console
