package api

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestLingerLastsWhileProducersCome(t *testing.T) {
	for produces, want := range map[int]time.Duration{
		0: 0, 1: producerSilence, 4: 3*time.Second + producerSilence, 20: maxLinger,
	} {
		synctest.Test(t, func(t *testing.T) {
			var s Server
			done := make(chan struct{})
			go func() {
				defer close(done)
				for range produces {
					s.lastProduce.touch()
					time.Sleep(time.Second)
				}
			}()
			synctest.Wait()
			began := time.Now()
			s.Linger(t.Context())
			if time.Since(began) != want {
				t.Errorf("with %d produces a second apart it lingered for %v, want %v",
					produces, time.Since(began), want)
			}
			<-done
		})
	}
}
