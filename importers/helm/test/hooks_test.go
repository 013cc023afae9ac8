package test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"windlass.dev/helm/internal/object"
	"windlass.dev/windlass"
)

// plan names what the last pass may create, wave by wave, with a star for what it would run.
func (c *cluster) plan() string {
	children := slices.DeleteFunc(slices.Clone(c.last.Children), func(child windlass.Child) bool {
		return keyOf(child.Object) == state || child.Update != windlass.UpdateApply
	})
	slices.SortStableFunc(children, func(a, b windlass.Child) int { return cmp.Compare(a.Wave, b.Wave) })
	var plan string
	for i, child := range children {
		if i > 0 && child.Wave != children[i-1].Wave {
			plan += " >"
		}
		if plan += " " + object.Text(child.Object, "metadata", "name"); child.RunOnce || child.DuringTeardown {
			plan += "*"
		}
	}
	return strings.TrimSpace(plan)
}

func (c *cluster) finish(jobs ...string) {
	for _, name := range jobs {
		c.objects["Job/"+name]["status"] = decode(`{"conditions": [{"type": "Complete", "status": "True"}]}`)
	}
	c.pass()
}

func installedLedger(t *testing.T) *cluster {
	c := newCluster(t, chartWith(t, "ledger", nil))
	c.settle(`{}`)
	c.finish("z-create", "a-migrate", "announce")
	return c
}

func TestHooksKeepTheirOrderAndRunOnceARevision(t *testing.T) {
	c := newCluster(t, chartWith(t, "ledger", nil))
	c.settle(`{}`)
	equal(t, "the install", c.plan(), "migrator > owner > z-create* > a-migrate* > books archive > announce*")
	equal(t, "retained", []bool{c.listed("ConfigMap/archive").Retain, c.listed("ConfigMap/books").Retain}, []bool{true, false})
	c.finish("z-create", "a-migrate")
	equal(t, "the rest", c.plan(), "migrator > owner > books archive > announce*")
	equal(t, "the Jobs that stay", []bool{c.listed("Job/z-create") != nil, c.listed("Job/a-migrate") != nil}, []bool{true, false})
	c.finish("announce")
	equal(t, "at rest", c.plan(), "owner > books archive")

	password := c.secret("owner")["password"]
	for revision, currency := range []string{"yen", "euro"} {
		c.settle(`{"currency": "` + currency + `"}`)
		equal(t, "the upgrade", c.plan(), "migrator > a-migrate* > books archive > announce*")
		equal(t, "the run", runOf(c.objects["Job/a-migrate"]), fmt.Sprint(revision+2))
		c.finish("a-migrate", "announce")
		equal(t, "at rest", c.plan(), "books archive")
	}
	equal(t, "the install's Secret", c.secret("owner")["password"], password)
}

func TestAnInstallLastsUntilItsHooksHaveSucceeded(t *testing.T) {
	c := newCluster(t, chartWith(t, "ledger", nil))
	c.settle(`{}`)
	c.settle(`{"currency": "yen"}`)
	contains(t, c.plan(), "z-create*")
	object.Set(c.parent, "true", "metadata", "annotations", "helm.windlass.dev/no-hooks")
	c.pass()
	equal(t, "with no hooks", c.plan(), "owner > books archive")
}

func TestDeleteHooksRunAroundTheRestThoughTheValuesHaveGoneBad(t *testing.T) {
	c := installedLedger(t)
	c.stalls(`{"currency": "a: b: c"}`, "RenderFailed")
	c.fake.Phase = windlass.Deleting
	c.pass()
	equal(t, "first", c.plan(), "back-up*")
	equal(t, "what is gone", []bool{c.objects["ConfigMap/books"] == nil, c.objects["Secret/owner"] == nil}, []bool{true, false})
	c.pass()
	equal(t, "then", c.plan(), "back-up* > sweep*")
	equal(t, "the outcome", c.last.Outcome, windlass.OutcomeDone)
}

func TestADeleteHookRunsOnceThoughTheMemoryHasGone(t *testing.T) {
	c := installedLedger(t)
	delete(c.objects, state)
	c.fake.Phase = windlass.Deleting
	c.pass()
	equal(t, "first", c.plan(), "back-up*")
	c.pass()
	equal(t, "how it is updated", c.listed("Job/back-up").Update, windlass.UpdateCreateOnly)
}

func TestAReleaseThatNeverRenderedCanBeDeleted(t *testing.T) {
	c := newCluster(t, chartWith(t, "ledger", nil))
	c.stalls(`{"currency": "a: b: c"}`, "RenderFailed")
	c.fake.Phase = windlass.Deleting
	equal(t, "the response", []any{c.pass().Outcome, c.last.Children}, []any{windlass.OutcomeDone, []windlass.Child{}})
}

func TestNoHookRunsOnWhatHelmInstalled(t *testing.T) {
	c := liveRelease(t, "ledger", `{}`)
	c.settle(`{}`)
	equal(t, "before the adoption", c.plan(), "owner > books archive")
	c.adopt()
	c.settle(`{}`)
	equal(t, "after it", c.plan(), "owner > books archive")
	c.settle(`{"currency": "yen"}`)
	equal(t, "the first upgrade", c.plan(), "migrator > a-migrate* > books archive > announce*")

	c = liveRelease(t, "ledger", `{}`)
	c.settle(`{}`)
	c.fake.Phase = windlass.Deleting
	equal(t, "deleted before the adoption", c.pass().Children, []windlass.Child{})
}

func TestHelmsRecordAloneIsNoTakeOver(t *testing.T) {
	c := liveRelease(t, "ledger", `{}`)
	c.settle(`{}`)
	delete(c.objects, "ConfigMap/books")
	delete(c.objects, "ConfigMap/archive")
	c.settle(`{}`)
	contains(t, c.plan(), "z-create*")
}

func TestAnObjectThatIsBothAHookAndRegularIsListedOnce(t *testing.T) {
	account := "{apiVersion: v1, kind: ServiceAccount, metadata: {name: migrator}}"
	c := newCluster(t, chartWith(t, "ledger", files{"templates/account.yaml": account}))
	c.settle(`{}`)
	c.finish("z-create", "a-migrate", "announce")
	equal(t, "at rest", c.plan(), "migrator > owner > books archive")
}
