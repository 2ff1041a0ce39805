// The page's parts. Each follows the state by itself.

import "./colours.js";
import "./decay.js";
import "./driving.js";
import "./exporting.js";
import "./fetching.js";
import "./health.js";
import "./phasor.js";
import "./points.js";
import "./region_editing.js";
import "./runs.js";
import "./sliders.js";
import "./traces.js";
