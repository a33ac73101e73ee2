package remote

// Fencing. A machine that has been pre-empted may live on, or wake up, after its successor has started, and nobody can
// tell it from a dead one. So nobody waits for a lock, and no clock plays a part. A writer takes a folder by adding a
// claim to .ferry.writers, whose name sorts after all that are there: the next number, and a random word that settles
// a tie. The folder belongs to the last claim in that order. A writer lists the claims before each change, and one that
// sees a later claim than its own is superseded for good.
//
// A process can stall for any time between that check and its change, so the check alone is not enough.
//
//   - A new file is written create-only. A late one cannot replace the successor's.
//   - A file is replaced by writing it beside the writer's claim, checking, and having the store copy it into place.
//     A successor first removes all that lies beside earlier claims. If the check passed, the staged file was there
//     before the successor's claim, so the copy either comes before the successor reads anything, or finds no source.
//   - A removal has no such guard in any store. It follows its own check, and is only asked for once a newer
//     checkpoint or a copy is durable.
//
// So all that can land after a takeover is one request that was decided on before it: the removal of a file that was
// no longer needed, or a sound file under a name that is free.

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"github.com/ferry/ferry/internal/store"
)

const writersName = ".ferry.writers"

var claimPattern = regexp.MustCompile(`^(\d{9})-\w+$`)

var errSuperseded = fmt.Errorf("%w: it has taken over from this one, which changes nothing there any more",
	store.ErrLocked)

// A fence is a store's standing in the one folder that it has locked.
type fence struct {
	// dir is the folder's key, and writers that of its claims, which is empty until Lock.
	dir, writers string
	// claim is the name of this writer's, once that is durable and the earlier ones are cleared away.
	claim string
	// canCreate is set if the store has create-only writes.
	canCreate  bool
	superseded error
}

func (s *Store) standing() fence {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fence
}

func (s *Store) isFenced() bool  { return s.standing().writers != "" }
func (s *Store) canCreate() bool { return s.standing().canCreate }

// Lock implements [store.Store]. A claim lasts from one Lock to the next, so that a writer that has been superseded
// does not take the folder back by carrying on with its program.
func (s *Store) Lock(dir string) (unlock func(), err error) {
	s.mu.Lock()
	s.fence.dir = keyOf(dir)
	s.fence.writers = path.Join(s.fence.dir, writersName)
	s.mu.Unlock()

	ctx, stop := context.WithCancel(context.Background())
	var background sync.WaitGroup
	background.Go(client{Store: s, ctx: ctx, hasty: true}.keepUp)
	return func() {
		stop()
		background.Wait()
		s.forgetDurable()
	}, nil
}

// Claim implements [store.Remote].
func (s *Store) Claim() error {
	c := s.client()
	if s.standing().claim != "" {
		return c.check()
	}
	return c.claim()
}

// claim does nothing if there is one already.
func (c client) claim() error {
	c.claiming.Lock()
	defer c.claiming.Unlock()
	f := c.standing()
	if f.writers == "" || f.claim != "" || f.superseded != nil {
		return f.superseded
	}
	earlier, err := c.list(f.writers)
	if err != nil {
		return err
	}
	name := fmt.Sprintf("%09d-%s", numberOf(lastClaim(earlier))+1, rand.Text())
	canCreate, err := c.writeClaim(path.Join(f.writers, name))
	if err != nil {
		return err
	}
	if err := c.clearBefore(f, name); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fence.claim = name
	c.fence.canCreate = canCreate
	return nil
}

// writeClaim writes it twice, to see whether the store refuses the second as it should.
func (c client) writeClaim(key string) (canCreate bool, err error) {
	if _, err := c.upload(key, false, store.Contents(nil)); err != nil {
		return false, err
	}
	_, err = c.upload(key, true, store.Contents(nil))
	switch {
	case errors.Is(err, fs.ErrExist):
		return true, nil
	case err != nil && !errors.Is(err, errors.ErrUnsupported):
		return false, err
	}
	c.warn(c.bucket.String() + " has no create-only writes, so a run that has been taken over may still replace " +
		"the checkpoint that it was saving")
	return false, nil
}

// clearBefore removes the earlier claims, and what their writers have staged or left unfinished.
func (c client) clearBefore(f fence, claim string) error {
	files, err := c.list(f.dir)
	if err != nil {
		return err
	}
	claims, err := c.list(f.writers)
	if err != nil {
		return err
	}
	if lastClaim(claims) > claim {
		return c.supersede()
	}
	files = slices.DeleteFunc(files, func(o Object) bool { return !o.Unfinished })
	claims = slices.DeleteFunc(claims, func(o Object) bool { return o.Folder || path.Base(o.Key) >= claim })
	for _, object := range slices.Concat(claims, files) {
		if err := c.discard(object.Key); err != nil {
			return err
		}
	}
	return nil
}

// discard removes an object that no later writer can want.
func (c client) discard(key string) error {
	err := c.do(key, func(a *attempt) error { return c.objects.Remove(a.ctx, key) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// lastClaim is "" if there is none.
func lastClaim(objects []Object) string {
	names := []string{""}
	for _, object := range objects {
		if name := path.Base(object.Key); claimPattern.MatchString(name) {
			names = append(names, name)
		}
	}
	return slices.Max(names)
}

func numberOf(claim string) (number int) {
	if match := claimPattern.FindStringSubmatch(claim); match != nil {
		number, _ = strconv.Atoi(match[1]) // it has nine digits
	}
	return number
}

func (s *Store) supersede() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fence.superseded = errSuperseded
	return errSuperseded
}

// check fails if the writer has been superseded.
func (c client) check() error { return c.do(c.standing().writers, c.checkOnce) }

func (c client) checkOnce(a *attempt) error {
	f := c.standing()
	if f.claim == "" || f.superseded != nil {
		return f.superseded
	}
	objects, err := c.listOnce(a, f.writers)
	if err != nil {
		return err
	}
	switch lastClaim(objects) {
	case f.claim:
		return nil
	case "":
		// Somebody has emptied the folder, or a rule of the bucket has let the claim expire.
		w, err := c.objects.Write(a.ctx, path.Join(f.writers, f.claim), Upload{})
		if err != nil {
			return err
		}
		return w.Close()
	}
	return c.supersede()
}

// change checks before each attempt at a request.
func (c client) change(key string, request func(*attempt) error) error {
	if err := c.claim(); err != nil {
		return err
	}
	return c.do(key, func(a *attempt) error {
		if err := c.checkOnce(a); err != nil {
			return err
		}
		return request(a)
	})
}

// replace writes an object that may be there already, by way of a staged one.
func (c client) replace(key string, fill func(io.Writer) error) error {
	if err := c.claim(); err != nil {
		return err
	}
	f := c.standing()
	staged, err := c.upload(path.Join(f.writers, f.claim+"."+rand.Text()), false, fill)
	if err != nil {
		return err
	}
	err = c.copy(staged, key)
	_ = c.discard(staged.Key) // or else the next writer does
	return c.blameSuccessor(err)
}

// blameSuccessor gives the true cause if a change has failed because a successor has removed what it needed.
func (c client) blameSuccessor(err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return cmp.Or(c.check(), err)
}
