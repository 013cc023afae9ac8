// The test in host/src/project/go/markers.rs builds this plugin, whose CRD comes from kubebuilder's markers.
package main

import (
	"time"

	v1 "example.com/conformance/markers/v1"
	"windlass.dev/windlass"
)

func reconcile(_ *windlass.Context, backup *v1.Backup) (*windlass.Response, error) {
	_, err := time.LoadLocation(backup.Spec.Zone)
	return windlass.LeaveChildren().Status(v1.BackupStatus{Copies: backup.Spec.Copies}), err
}

func init() {
	windlass.Register(windlass.Plugin{Name: "markers", Version: "0.1.0", Controllers: windlass.Controllers{
		windlass.Controller[v1.Backup]{Name: "backup", Parent: windlass.FromMarkers[v1.Backup]("markers.example.com/v1"), Reconcile: reconcile},
	}})
}

func main() {}
