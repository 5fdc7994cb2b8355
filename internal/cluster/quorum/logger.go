package quorum

import (
	"fmt"
	"log/slog"
)

// raftLogger sends Raft's running commentary to the debug level: what an
// operator needs to know, the driver logs itself. Raft calls Fatal and Panic
// when one of its invariants is broken, and expects neither to return.
type raftLogger struct{ logger *slog.Logger }

func (l raftLogger) Debug(v ...any)   { l.logger.Debug("raft", "event", fmt.Sprint(v...)) }
func (l raftLogger) Info(v ...any)    { l.Debug(v...) }
func (l raftLogger) Warning(v ...any) { l.Debug(v...) }
func (l raftLogger) Error(v ...any)   { l.Debug(v...) }
func (l raftLogger) Fatal(v ...any)   { l.Panic(v...) }
func (l raftLogger) Panic(v ...any)   { panic("raft: " + fmt.Sprint(v...)) }

func (l raftLogger) Debugf(format string, v ...any)   { l.Debug(fmt.Sprintf(format, v...)) }
func (l raftLogger) Infof(format string, v ...any)    { l.Debugf(format, v...) }
func (l raftLogger) Warningf(format string, v ...any) { l.Debugf(format, v...) }
func (l raftLogger) Errorf(format string, v ...any)   { l.Debugf(format, v...) }
func (l raftLogger) Fatalf(format string, v ...any)   { l.Panicf(format, v...) }
func (l raftLogger) Panicf(format string, v ...any)   { l.Panic(fmt.Sprintf(format, v...)) }
