package cli

import (
	"fmt"
	"log/slog"

	"github.com/partita-log/partita/internal/tools/cli/render"
)

var (
	logLevels = map[string]slog.Level{
		"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError,
	}
	logIsJSON = map[string]bool{"text": false, "json": true}
)

// openLog returns a broker's logger. If that writes JSON, so does the error with which the command may end.
func openLog(out *render.Output, levelName, format string) (*slog.Logger, error) {
	level, err := choose("log-level", levelName, logLevels)
	if err != nil {
		return nil, err
	}
	isJSON, err := choose("log-format", format, logIsJSON)
	if err != nil {
		return nil, err
	}
	if !isJSON {
		return slog.New(slog.NewTextHandler(out.Stderr, &slog.HandlerOptions{Level: level})), nil
	}
	handler := slog.NewJSONHandler(out.Stderr, &slog.HandlerOptions{Level: level, ReplaceAttr: asInText})
	out.Stderr = slog.NewLogLogger(handler, slog.LevelError).Writer()
	return slog.New(handler), nil
}

// asInText keeps addresses, ids and durations readable, which JSON would show as structures and nanoseconds.
func asInText(_ []string, attr slog.Attr) slog.Attr {
	if value, ok := attr.Value.Any().(fmt.Stringer); ok && attr.Value.Kind() != slog.KindTime {
		attr.Value = slog.StringValue(value.String())
	}
	return attr
}
