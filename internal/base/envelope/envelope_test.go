package envelope

import (
	"bytes"
	"errors"
	"testing"
)

func TestTheLayoutIsPermanent(t *testing.T) {
	// The published check value of CRC-32C is that of "123456789".
	want := []byte("123456789\xe3\x06\x92\x83")
	if got := Seal('1', '2', []byte("3456789")); !bytes.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
	if body, err := OpenAs('1', '2', want); err != nil || string(body) != "3456789" {
		t.Errorf("got %q and error %v", body, err)
	}
}

func TestDamageIsToldFromANewerRecord(t *testing.T) {
	sealed := Seal(1, 0, []byte("body"))
	for i := range sealed {
		flipped := bytes.Clone(sealed)
		flipped[i] ^= 1
		for _, damaged := range [][]byte{flipped, sealed[:i]} {
			if _, err := OpenAs(1, 0, damaged); !errors.Is(err, ErrDamaged) {
				t.Errorf("%x gave %v", damaged, err)
			}
		}
	}
	for _, newer := range [][]byte{Seal(2, 0, nil), Seal(1, 1, nil)} {
		if _, err := OpenAs(1, 0, newer); !errors.Is(err, ErrUnknown) {
			t.Errorf("%x gave %v", newer, err)
		}
	}
}
