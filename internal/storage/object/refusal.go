package object

import "fmt"

// refusal is an [ErrRefused] whose text is its own sentence and nothing more.
type refusal string

func refusef(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

func (r refusal) Error() string        { return string(r) }
func (r refusal) Is(target error) bool { return target == ErrRefused }
