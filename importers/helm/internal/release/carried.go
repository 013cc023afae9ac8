package release

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"windlass.dev/helm/internal/chance"
	"windlass.dev/helm/internal/object"
	"windlass.dev/windlass"
)

// letGo on a parent lists, with commas, the fields and objects whose random values may be replaced.
const letGo = "helm.windlass.dev/let-go"

// carried is for a draw that could not be read back from a field, as when it was hashed. The ledger has a stand-in for
// it, and the live text is put wherever the stand-in's would be.
type carried struct {
	// Draw is the stand-in's [chance.Use.Draw], until the user lets the value go.
	Draw   string `json:"draw,omitempty"`
	Ours   string `json:"ours"`
	Theirs string `json:"theirs,omitempty"`
}

// mayLose says whether the user has let something go. A release that is being deleted has nothing to lose.
func (p *pass) mayLose(what string) bool {
	listed := strings.Fields(strings.ReplaceAll(p.parent.Annotations[letGo], ",", " "))
	return p.ctx.Phase != windlass.Active || slices.Contains(listed, what)
}

func (p *pass) lost(problem string, what []string) error {
	const remedy = "%s. Undo the change or restore the Secret %s; or to accept that, annotate the release with %s=%s"
	return windlass.Stalled("ValueLost", fmt.Sprintf(remedy, problem, p.stateID().Name, letGo, strings.Join(what, ",")))
}

// keepTakenOver puts into the objects the values that were taken over, and fails if one would be replaced.
func (r *renderer) keepTakenOver(objects []object.Object) error {
	s := r.state
	if len(s.Held)+len(s.Carried) == 0 {
		return nil
	}
	uses := map[chance.Field][]chance.Use{}
	for _, use := range s.Chance.Uses(objects) {
		uses[use.Field] = append(uses[use.Field], use)
	}
	var changed []string
	isRefused := false
	for i, o := range objects {
		var paths []string
		for _, leaf := range object.Leaves(o.Body) {
			isLost, forget := s.keepField(o.ID, leaf, uses[chance.Field{ID: o.ID, Path: leaf.Path}])
			// Checksums and the like are there to change.
			if isLost && !strings.Contains(leaf.Path, "/metadata/annotations/") {
				paths = append(paths, leaf.Path)
				defer forget()
			}
		}
		objects[i].ID.Name = object.Text(o.Body, "metadata", "name")
		for _, path := range paths {
			field := o.ID.Kind.Kind + "/" + objects[i].ID.Name + path
			changed, isRefused = append(changed, field), isRefused || !r.mayLose(field)
		}
	}
	if isRefused {
		return r.lost("the random value in "+strings.Join(changed, " and ")+" could not be read back, and would be replaced", changed)
	}
	return nil
}

// keepField says whether a random value is lost all the same, and how to stop minding that.
func (s *state) keepField(id object.ID, leaf object.Leaf, uses []chance.Use) (isLost bool, forget func()) {
	isField := func(field heldField) bool { return field.ID == id && field.Path == leaf.Path }
	at := slices.IndexFunc(s.Held, isField)
	if at >= 0 && s.Held[at].Rendered == object.Digest(leaf.Value) {
		value, _ := object.Decode(s.Held[at].Value)
		leaf.Set(value)
		return false, nil
	}
	var lostDraws []string
	for _, use := range uses {
		if known := slices.IndexFunc(s.Carried, func(c carried) bool { return c.Ours == use.Ours && c.Theirs != "" }); known >= 0 {
			leaf.Value = swapped(object.Text(leaf.Value), use.Ours, s.Carried[known].Theirs)
			leaf.Set(leaf.Value)
		} else if slices.ContainsFunc(s.Carried, func(c carried) bool { return c.Draw == use.Draw }) {
			lostDraws = append(lostDraws, use.Draw)
		}
	}
	// What is random in it was never traced.
	isUntraced := at >= 0 && id.Kind == object.Secret && len(uses) == 0 && !s.Held[at].IsTraced && strings.HasPrefix(leaf.Path, "/data/")
	return lostDraws != nil || isUntraced, func() {
		s.Held = slices.DeleteFunc(s.Held, isField)
		for i := range s.Carried {
			if slices.Contains(lostDraws, s.Carried[i].Draw) {
				s.Carried[i].Draw = ""
			}
		}
	}
}

// swapped replaces a text, under as many layers of base64 as it takes.
func swapped(text, ours, theirs string) string {
	decoded, err := base64.StdEncoding.DecodeString(text)
	if strings.Contains(text, ours) || err != nil || text == "" {
		return strings.ReplaceAll(text, ours, theirs)
	}
	if inner := swapped(string(decoded), ours, theirs); inner != string(decoded) {
		return base64.StdEncoding.EncodeToString([]byte(inner))
	}
	return text
}
