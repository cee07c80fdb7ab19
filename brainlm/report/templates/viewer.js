(async (root) => {
  const scene = JSON.parse(root.querySelector('script[type="application/json"]').textContent);
  const arrays = await Promise.all(scene.arrays.map(async ([dtype, text]) => {
    const packed = new Blob([Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0))]);
    const bytes = await new Response(packed.stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
    return dtype === "u1" ? new Uint8Array(bytes) : new Int16Array(bytes);
  }));
  const [menu, readout, cortex] = ["select", "output", ".cortex"].map((name) => root.querySelector(name));
  const slices = [...root.querySelectorAll(".slices canvas")];
  // The volume's axes that run across and up each slice.
  const PLANES = [[1, 2], [0, 2], [0, 1]];
  let map, cursor, vertexAt, yaw = 0, pitch = 0;

  const level = (code) => (code - 1) % scene.levels;
  const cellAt = ([i, j, k]) => (i * map.volume.shape[1] + j) * map.volume.shape[2] + k;

  function paint(image, pixel, view, cell, light) {
    const palette = arrays[map.palette], row = 4 * arrays[view.codes][cell], opacity = palette[row + 3] / 255;
    for (let c = 0; c < 3; c++) {
      image.data[4 * pixel + c] = light * (opacity * palette[row + c] + (1 - opacity) * arrays[view.grey][cell]);
    }
    image.data[4 * pixel + 3] = 255;
  }

  function describe(view, cell, place) {
    const code = arrays[view.codes][cell], step = (map.high - map.low) / scene.levels;
    const value = map.low + (level(code) + 0.5) * step;
    const decimals = Math.max(0, Math.floor(-Math.log10(step || 1)));
    const shown = !code ? "no value" : map.categories[Math.round(value)] ?? `≈ ${value.toFixed(decimals)}`;
    readout.textContent = [place, map.names[arrays[view.regions][cell]], shown].filter(Boolean).join("  ·  ");
  }

  function drawSlices() {
    const { shape, affine } = map.volume;
    const size = [0, 1, 2].map((axis) => Math.hypot(affine[0][axis], affine[1][axis], affine[2][axis]));
    const zoom = 290 / Math.max(...shape.map((n, axis) => n * size[axis]));
    slices.forEach((canvas, plane) => {
      const [across, up] = PLANES[plane], voxel = [...cursor];
      const width = (canvas.width = Math.ceil(zoom * shape[across] * size[across]));
      const height = (canvas.height = Math.ceil(zoom * shape[up] * size[up]));
      const image = new ImageData(width, height), context = canvas.getContext("2d");
      for (let y = 0; y < height; y++) for (let x = 0; x < width; x++) {
        voxel[across] = Math.floor((x / width) * shape[across]);
        voxel[up] = shape[up] - 1 - Math.floor((y / height) * shape[up]);
        paint(image, y * width + x, map.volume, cellAt(voxel), 1);
      }
      context.putImageData(image, 0, 0);
      context.fillStyle = "#1d243080";
      context.fillRect(Math.floor(((cursor[across] + 0.5) / shape[across]) * width), 0, 1, height);
      context.fillRect(0, Math.floor((1 - (cursor[up] + 0.5) / shape[up]) * height), width, 1);
      context.font = "bold 13px sans-serif";
      context.fillText("LP"[across], 2, 14);
      context.fillText("RA"[across], width - 12, 14);
    });
    const mm = affine.slice(0, 3).map((row) => Math.round(cursor.reduce((sum, n, i) => sum + n * row[i], row[3])));
    describe(map.volume, cellAt(cursor), `${mm.join(", ")} mm`);
  }

  // Each hemisphere starts with its outer side to the viewer, and the two turn as mirror images.
  function drawCortex() {
    const { width, height } = cortex, n = map.surface.shape[1], ZOOM = 0.19;
    const points = arrays[scene.mesh.points], faces = arrays[scene.mesh.faces];
    const image = new ImageData(width, height), depths = new Float32Array(width * height).fill(-Infinity);
    vertexAt = new Int32Array(width * height).fill(-1);
    for (const side of [0, 1]) {
      const eye = 2 * side - 1;
      const seen = Array.from({ length: n }, (_, vertex) => {
        const [x, y, z] = points.subarray(3 * (side * n + vertex));
        const right = eye * (y * Math.cos(yaw) + eye * x * Math.sin(yaw));
        const near = eye * x * Math.cos(yaw) - y * Math.sin(yaw);
        const top = z * Math.cos(pitch) - near * Math.sin(pitch);
        const depth = near * Math.cos(pitch) + z * Math.sin(pitch);
        return [width * (0.25 + side / 2) + ZOOM * right, height / 2 - ZOOM * top, ZOOM * depth];
      });
      for (let face = 0; face < faces.length; face += 3) {
        const [a, b, c] = [0, 1, 2].map((corner) => seen[faces[face + corner]]);
        const cross = (i, j) => (b[i] - a[i]) * (c[j] - a[j]) - (b[j] - a[j]) * (c[i] - a[i]);
        const area = cross(0, 1);
        if (area >= 0) continue;
        const light = 0.6 - (0.4 * area) / Math.hypot(area, cross(1, 2), cross(2, 0)), depth = a[2] + b[2] + c[2];
        const bottom = Math.min(height - 1, Math.max(a[1], b[1], c[1])), last = Math.max(a[0], b[0], c[0]);
        for (let y = Math.max(0, Math.ceil(Math.min(a[1], b[1], c[1]))); y <= bottom; y++) {
          for (let x = Math.ceil(Math.min(a[0], b[0], c[0])); x <= last; x++) {
            const wa = ((b[0] - x) * (c[1] - y) - (b[1] - y) * (c[0] - x)) / area;
            const wb = ((c[0] - x) * (a[1] - y) - (c[1] - y) * (a[0] - x)) / area;
            const wc = 1 - wa - wb, pixel = y * width + x;
            if (Math.min(wa, wb, wc) < -1e-9 || depth <= depths[pixel]) continue;
            depths[pixel] = depth;
            vertexAt[pixel] = side * n + faces[face + (wa >= wb && wa >= wc ? 0 : wb >= wc ? 1 : 2)];
            paint(image, pixel, map.surface, vertexAt[pixel], light);
          }
        }
      }
    }
    const context = cortex.getContext("2d");
    context.putImageData(image, 0, 0);
    context.fillStyle = "#1d243080";
    context.font = "bold 13px sans-serif";
    ["Left", "Right"].forEach((name, side) => context.fillText(name, 2 + side * (width - 42), 24));
  }

  // The highest value in full colour, or failing that the highest faded one.
  function peak({ shape, codes }) {
    const rank = (code) => code && level(code) + (code > scene.levels ? 1 : 1 + scene.levels);
    const cell = arrays[codes].reduce((best, code, i, all) => (rank(code) > rank(all[best]) ? i : best), 0);
    return [Math.floor(cell / shape[2] / shape[1]), Math.floor(cell / shape[2]) % shape[1], cell % shape[2]];
  }

  function show() {
    const before = map?.volume?.shape;
    map = scene.maps[menu.selectedIndex];
    const [low, bar, high] = root.querySelector(".key").children;
    low.textContent = map.categories[0] ?? +map.low.toPrecision(2);
    high.textContent = map.categories.at(-1) ?? +map.high.toPrecision(2);
    const colours = new Uint8ClampedArray(arrays[map.palette].slice(4, 4 + 4 * scene.levels));
    bar.getContext("2d").putImageData(new ImageData(colours, scene.levels), 0, 0);
    slices[0].parentElement.style.display = map.volume ? "" : "none";
    cortex.style.display = map.surface ? "" : "none";
    readout.textContent = "";
    if (map.surface) drawCortex();
    if (!map.volume) return;
    if (`${before}` !== `${map.volume.shape}`) cursor = peak(map.volume);
    drawSlices();
  }

  slices.forEach((canvas, plane) => {
    const move = (position) => {
      PLANES[plane].forEach((axis, i) => {
        cursor[axis] = Math.max(0, Math.min(map.volume.shape[axis] - 1, Math.floor(position(axis, i))));
      });
      drawSlices();
    };
    canvas.onpointerdown = canvas.onpointermove = (event) => {
      const share = [event.offsetX / canvas.clientWidth, 1 - event.offsetY / canvas.clientHeight];
      if (event.buttons) move((axis, i) => share[i] * map.volume.shape[axis]);
    };
    canvas.onkeydown = (event) => {
      const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] }[event.key];
      if (!step) return;
      event.preventDefault();
      move((axis, i) => cursor[axis] + step[i]);
    };
  });
  cortex.onpointermove = (event) => {
    const x = Math.floor((event.offsetX / cortex.clientWidth) * cortex.width);
    const y = Math.floor((event.offsetY / cortex.clientHeight) * cortex.height);
    if (event.buttons) {
      yaw += ((x < cortex.width / 2 ? -1 : 1) * event.movementX) / 100;
      pitch += event.movementY / 100;
      drawCortex();
    }
    const cell = vertexAt[y * cortex.width + x], n = map.surface.shape[1];
    if (cell >= 0) describe(map.surface, cell, `${cell < n ? "left" : "right"} vertex ${cell % n}`);
  };
  menu.onchange = show;
  show();
  root.dataset.ready = "true";
})(document.currentScript.parentElement);
