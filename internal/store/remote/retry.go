package remote

// Every request is made within an attempt, which a timer ends if the store stays silent for too long. So a connection
// that hangs is a failure like any other. An attempt that fails in a way that may pass is made again after a pause,
// until the client's patience has gone by since the store was last heard from.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	// answerTime is how long the store may be silent, and slowestRate, in bytes a second, adds the time for what is
	// being sent. The sum doubles after each silence, so that a slow link gets through in the end.
	answerTime  = 10 * time.Second
	slowestRate = 1 << 20

	firstPause, longestPause = 50 * time.Millisecond, 15 * time.Second
)

// A client makes a store's requests on somebody's behalf.
type client struct {
	*Store
	ctx context.Context
	// hasty is set for work that nobody waits for. It makes one attempt, whose failure leaves the store in use.
	hasty bool
}

// An attempt's context ends if the store is silent.
type attempt struct {
	ctx   context.Context
	timer *time.Timer
	// silences counts those of the earlier attempts.
	silences int
	// heard is when all was last well, and deadline, after a first failure, when the client gives up.
	heard, deadline time.Time
}

// expect notes that all has gone well so far, and starts the wait for an answer to this many bytes.
func (a *attempt) expect(bytes int64) {
	a.heard = time.Now()
	allowed := answerTime + time.Duration(bytes/slowestRate)*time.Second
	doubled := allowed << min(a.silences, 10)
	a.timer.Reset(max(allowed, min(doubled, time.Until(a.deadline))))
}

// do makes attempts at a request about a key.
func (c client) do(key string, request func(*attempt) error) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = firstPause
	pauses.MaxInterval = longestPause
	a := &attempt{}
	for {
		if err := cmp.Or(c.ctx.Err(), c.outage()); err != nil {
			return err
		}
		err := c.try(a, request)
		if c.hasty || !errors.Is(err, ErrUnavailable) {
			return err
		}
		a.deadline = cmp.Or(a.deadline, a.heard.Add(c.patience))
		left := time.Until(a.deadline)
		if left <= 0 {
			return c.giveUp(err)
		}
		c.warnOfTrouble(fmt.Sprintf("%s: %v; trying again for %s", c.pathOf(key), err, left.Round(time.Second)))
		select {
		case <-time.After(min(pauses.NextBackOff(), left)):
		case <-c.ctx.Done():
			return fmt.Errorf("%w (%s)", c.ctx.Err(), err.Error())
		}
	}
}

var errSilent = fmt.Errorf("%w: it has not answered in time", ErrUnavailable)

func (c client) try(a *attempt, request func(*attempt) error) error {
	ctx, cancel := context.WithCancelCause(c.ctx)
	defer cancel(nil)
	a.ctx = ctx
	a.timer = time.AfterFunc(answerTime, func() { cancel(errSilent) })
	defer a.timer.Stop()
	a.expect(0)

	err := request(a)
	switch {
	case err == nil || ctx.Err() == nil:
		return err
	case c.ctx.Err() != nil:
		return c.ctx.Err()
	}
	a.silences++
	return errSilent
}

// outage is the error with which the store has given up, if it has.
func (s *Store) outage() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.gaveUp
}

// giveUp does not wrap the cause, so that no caller tries again.
func (s *Store) giveUp(cause error) error {
	err := fmt.Errorf("%s; gave up after %s, which the URL's retry_for sets", cause.Error(), s.patience)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gaveUp = cmp.Or(s.gaveUp, err)
	return s.gaveUp
}

// warnOfTrouble passes over what follows closely on a warning, since many requests fail together.
func (s *Store) warnOfTrouble(message string) {
	const quiet = 30 * time.Second
	s.mu.Lock()
	due := time.Since(s.warned) >= quiet
	if due {
		s.warned = time.Now()
	}
	s.mu.Unlock()
	if due {
		s.warn(message)
	}
}
