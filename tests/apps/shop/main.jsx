import { Suspense, lazy, useEffect, useRef, useState } from "react";
import { createRoot } from "react-dom/client";

const Product = lazy(() => import("./product.jsx"));

// Asks for the next batch whenever its end comes into view.
function Catalogue() {
  const [list, setList] = useState({ ids: [], next: 0 });
  const end = useRef(null);
  useEffect(() => {
    if (list.next === null) return;
    const observer = new IntersectionObserver(async ([entry]) => {
      if (!entry.isIntersecting) return;
      observer.disconnect();
      const batch = await (await fetch(`/api/products?from=${list.next}`)).json();
      setList({ ids: [...list.ids, ...batch.ids], next: batch.next });
    });
    observer.observe(end.current);
    return () => observer.disconnect();
  }, [list]);
  return (
    <main>
      <h1>All products</h1>
      {list.ids.map((id) => (
        <p key={id} style={{ height: 400 }}>
          <a href={`/products/${id}`}>Product {id}</a>
        </p>
      ))}
      <div ref={end} />
    </main>
  );
}

const id = location.pathname.match(/^\/products\/(\d+)$/)?.[1];
createRoot(document.getElementById("root")).render(
  <Suspense fallback="Loading…">{id ? <Product id={id} /> : <Catalogue />}</Suspense>,
);
